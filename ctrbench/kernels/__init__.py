"""Tuned routines behind the layers and optimizers, each tested against its plain formula."""
