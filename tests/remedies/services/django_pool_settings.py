import dj_database_url

SECRET_KEY, ROOT_URLCONF, ALLOWED_HOSTS = "unused", "django_site", ["127.0.0.1"]
DATABASES = {"default": dj_database_url.config()}
BEFORE_THE_FIX = {"pool": True}
DATABASES["default"]["OPTIONS"] = {
    **BEFORE_THE_FIX,
    # FIX
}
