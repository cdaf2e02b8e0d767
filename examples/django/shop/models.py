from django.db import models


class Customer(models.Model):
    email = models.EmailField()
    city = models.CharField(max_length=80)
