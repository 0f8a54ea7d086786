"""Infrastructure shared by the services: the broker, leases, RPC, the worker loop and the local supervisor."""
