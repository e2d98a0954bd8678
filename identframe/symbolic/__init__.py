"""Text to sympy, and sympy to JAX."""
