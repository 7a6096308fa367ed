"""Fitting the parts of a policy: corrections, the rule for acting, and its guarantees."""
