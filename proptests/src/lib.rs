//! Property tests of the Lie identities, and of the back end against the reference.
