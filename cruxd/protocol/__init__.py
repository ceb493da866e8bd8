"""The operations of the API, as the models that clients, hosts and the server exchange."""
