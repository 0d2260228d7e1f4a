"""The likelihood, the priors, their PyMC forms and the simulator."""
