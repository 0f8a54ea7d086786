"""The query worker. `service.run_service` starts it."""
