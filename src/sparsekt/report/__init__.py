"""The HTML report, and the demo that ends in one."""
