"""Makes instances with certified answers to test other verifiers, and shrinks those that they get wrong."""
