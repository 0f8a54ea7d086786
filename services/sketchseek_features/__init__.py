"""The features worker. `service.run_service` starts it."""
