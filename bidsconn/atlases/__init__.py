"""Finds, reads and fetches atlases, and lays them on images. nibabel is imported on first use."""
