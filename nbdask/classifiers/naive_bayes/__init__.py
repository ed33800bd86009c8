"""Multinomial, complement and Bernoulli Naive Bayes."""
