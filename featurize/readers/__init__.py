"""From a source to labelled examples: tables, images, arrays, the Hub and the built-in sets."""
