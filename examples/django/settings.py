import os
from urllib.parse import urlsplit

_database = urlsplit(os.environ["DATABASE_URL"])

INSTALLED_APPS = ["shop"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": _database.path.lstrip("/"),
        "HOST": _database.hostname,
        "PORT": _database.port,
        "USER": _database.username,
        "PASSWORD": _database.password,
    }
}
KAFKA_BOOTSTRAP = os.environ["KAFKA_BOOTSTRAP"]
