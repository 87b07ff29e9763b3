"""Point clouds as users have them: files, coordinates and generated samples."""
