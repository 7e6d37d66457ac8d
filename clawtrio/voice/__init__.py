"""Speech to text and text to speech. Nothing here is imported before the first voice note."""
