"""The ranking worker. `service.run_service` starts it."""
