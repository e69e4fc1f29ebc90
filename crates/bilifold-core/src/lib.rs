//! Steps, blocks, views and the fold policy of Bilifold.
