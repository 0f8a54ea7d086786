"""The Python API: the `Library` facade, the `Remote` client, and the requests and jobs that they execute."""
