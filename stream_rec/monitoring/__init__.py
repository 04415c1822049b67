"""What Prometheus and `status` report."""
