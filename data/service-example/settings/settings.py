"""The part of the bookings service's Django settings that concerns its database."""

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "HOST": "proxy.example",
        "PORT": 5000,
        "NAME": "orders",
        "CONN_MAX_AGE": None,
    }
}
