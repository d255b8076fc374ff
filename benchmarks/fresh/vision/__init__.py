"""Images, point clouds and rendering."""
