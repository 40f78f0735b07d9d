"""What commands do without the operator: doctor's scan, a direct wake and the uninstall."""
