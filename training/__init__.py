"""The recipe that makes nano. See README.md beside this file."""
