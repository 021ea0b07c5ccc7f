//! Random graphs: interpreted, before and after each pass, and on any number of threads.

use lievae::Device;
use lievae::backend::Pass;
use lievae::selfcheck::Route;
use lievae_proptests::*;
use proptest::prelude::*;

/// The interpreter, no pass, each pass alone, the passes in turn, and all of them on every device.
fn routes() -> Vec<Route> {
    let alone = Pass::ALL.map(|pass| vec![pass]).into_iter().skip(1);
    let in_turn = (0..Pass::ALL.len()).map(|count| Pass::ALL[..count].to_vec());
    let partly = in_turn
        .chain(alone)
        .map(|passes| Route::Compiled(Device::default(), passes));
    let wholly = Route::compiled(&Device::available());
    partly.chain(wholly).chain([Route::Interpreted]).collect()
}

proptest! {
    #![proptest_config(config(96))]

    #[test]
    fn every_route_agrees_with_the_reference(recipe in graph()) {
        all_pass(&recipe.expression().check_by(&routes())?)?;
    }
}

proptest! {
    #![proptest_config(config(32))]

    #[test]
    fn threads_change_no_bit(recipe in graph()) {
        let (expression, route) = (recipe.expression(), Route::Compiled(Device::default(), Pass::ALL.into()));
        let on = |threads| on_threads(threads, || expression.evaluate(&route)).map(|all| bits(&all));
        let alone = on(1)?;
        for threads in [2, 3, 7] {
            prop_assert!(on(threads)? == alone, "on {threads} threads");
        }
    }
}
