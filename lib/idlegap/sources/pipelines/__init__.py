"""Logstash pipelines and connection-pool settings, read as their programs read them."""
