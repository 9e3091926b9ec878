"""Recurrence quantification: measures of the lines of recurrence plots."""
