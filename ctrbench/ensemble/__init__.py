"""Blending trained models into one."""
