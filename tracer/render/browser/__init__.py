"""What the browser shows of one model, as lines of spans. Nothing here knows Textual."""
