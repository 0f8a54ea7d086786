"""The render worker. `service.run_service` starts it."""
