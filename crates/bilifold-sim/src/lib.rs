//! A scripted agent and a strict scripted provider for testing Bilifold.
