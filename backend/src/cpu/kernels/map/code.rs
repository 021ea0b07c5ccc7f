//! A formula as code for a machine with one accumulator.
//!
//! Most results are used only by the next operator, and so never leave the registers.

use crate::op::{Binary, Formula, Instruction, Unary};

/// What is done to the accumulator x, with the operands y and z from memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    /// x = y, and y = x.
    Set,
    Store,
    /// x + y, x − y, y − x, x·y, x/y and y/x.
    Add,
    Sub,
    SubFrom,
    Mul,
    Div,
    DivInto,
    /// A selection in which x is the test, the value if that is positive, or the value if not.
    Test,
    Then,
    Otherwise,
    Neg,
    Sqrt,
    Relu,
    Exp,
    Expm1,
    Log,
    Sigmoid,
    Softplus,
}

/// An action and its y and z, which are lines of the formula. Result k is line `formula.len()` + k.
pub(super) type Code = (Action, [usize; 2]);

/// Code that stores the given lines of a formula as its results.
pub(super) fn translate(formula: &Formula, results: &[usize]) -> Vec<Code> {
    let (mut code, mut held) = (Vec::new(), None);
    for (line, &instruction) in formula.iter().enumerate() {
        let result = results.iter().position(|&stored| stored == line);
        let (x, action) = match instruction {
            Instruction::Load(_) | Instruction::Constant(_) if result.is_none() => continue,
            Instruction::Load(_) | Instruction::Constant(_) => (line, None),
            Instruction::Unary(op, x) => (x, unary(op).map(|action| (action, [NONE; 2]))),
            Instruction::Binary(op, y, x) if held == Some(x) => (x, Some((binary(op)[1], [y; 2]))),
            Instruction::Binary(op, x, y) => (x, Some((binary(op)[0], [y; 2]))),
            Instruction::Select(y, z, x) if held == Some(x) => {
                (x, Some((Action::Otherwise, [y, z])))
            }
            Instruction::Select(y, x, z) if held == Some(x) => (x, Some((Action::Then, [y, z]))),
            Instruction::Select(x, y, z) => (x, Some((Action::Test, [y, z]))),
        };
        code.extend((held != Some(x)).then_some((Action::Set, [x; 2])));
        code.extend(action);
        code.extend((x != line).then_some((Action::Store, [line; 2])));
        code.extend(result.map(|k| (Action::Store, [formula.len() + k; 2])));
        held = Some(line);
    }
    let is_read = |line| {
        let mut reads = code.iter().filter(|(action, _)| *action != Action::Store);
        line >= formula.len() || reads.any(|(_, lines)| lines.contains(&line))
    };
    let needed = |&(action, [line, _]): &Code| action != Action::Store || is_read(line);
    code.iter().copied().filter(needed).collect()
}

/// The operand of an action that has none. Line 0 is a load or a constant, so it is never stored.
const NONE: usize = 0;

fn unary(op: Unary) -> Option<Action> {
    Some(match op {
        Unary::Copy | Unary::Detach => return None,
        Unary::Neg => Action::Neg,
        Unary::Sqrt => Action::Sqrt,
        Unary::Relu => Action::Relu,
        Unary::Exp => Action::Exp,
        Unary::Expm1 => Action::Expm1,
        Unary::Log => Action::Log,
        Unary::Sigmoid => Action::Sigmoid,
        Unary::Softplus => Action::Softplus,
    })
}

/// With the accumulator on the left, and on the right.
fn binary(op: Binary) -> [Action; 2] {
    match op {
        Binary::Add => [Action::Add; 2],
        Binary::Sub => [Action::Sub, Action::SubFrom],
        Binary::Mul => [Action::Mul; 2],
        Binary::Div => [Action::Div, Action::DivInto],
    }
}
