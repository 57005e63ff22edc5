"""Training of the pretrained networks: ``python -m skdx.orders.training``."""
