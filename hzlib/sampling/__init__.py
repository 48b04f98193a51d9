"""Replica-exchange MCMC over unit quaternions; sees only a log-density. Internal."""
