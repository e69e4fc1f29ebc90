//! What Bilifold keeps on disk: conversations, their search index and settings.
