-- idlegap has not run this. Moving the edit time makes the poller copy each product again;
-- saving unchanged values would not move it. Fix the cause first, or the first of these may fail again.
UPDATE `products` SET `updated_at` = datetime('now', 'localtime') WHERE `id` IN (1059, 1131, 1168, 1357, 1384, 1346, 1385, 1201, 1202);
