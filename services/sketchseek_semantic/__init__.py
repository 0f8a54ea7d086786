"""The semantic worker. `service.run_service` starts it."""
