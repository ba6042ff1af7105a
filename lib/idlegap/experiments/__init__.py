"""Whatever waits on a live server: the lab, the probe and the drill."""
