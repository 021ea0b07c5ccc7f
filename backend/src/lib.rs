//! Differentiable tensor expressions on a Luminal graph, compiled to static plans.
