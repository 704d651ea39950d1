//! PTX's types and calling convention in the IR's terms.
//!
//! A scalar travels as a value. An array or vector travels as the local address of the caller's copy, and such a
//! result as the address of the caller's space for it, ahead of the other arguments.

use oxacc_ir::{Function, KernelInfo, KernelParameter, Type};
use oxacc_ptx::ast;

use crate::problem::{Result, invalid, unsupported};
use crate::variable;

/// The IR type that holds a PTX type.
pub(crate) fn value_type(ty: ast::Type) -> Result<Type> {
    use ast::Type::*;
    Ok(match ty {
        Pred => Type::Bool,
        B8 | U8 | S8 => Type::I8,
        B16 | U16 | S16 | F16 | Bf16 => Type::I16,
        B32 | U32 | S32 | F16x2 | Bf16x2 => Type::I32,
        B64 | U64 | S64 => Type::I64,
        F32 => Type::F32,
        F64 => Type::F64,
        B128 | Texref | Samplerref | Surfref => return unsupported(format!("the type `.{}`", ty.name())),
    })
}

/// A PTX type that an IR type holds.
pub(crate) fn ptx_type(ty: Type) -> ast::Type {
    match ty {
        Type::Void | Type::Bool => ast::Type::Pred,
        Type::I8 => ast::Type::B8,
        Type::I16 => ast::Type::B16,
        Type::I32 => ast::Type::B32,
        Type::I64 => ast::Type::B64,
        Type::F32 => ast::Type::F32,
        Type::F64 => ast::Type::F64,
    }
}

/// The type of a parameter that travels as a value; `None` for one that travels in memory.
pub(crate) fn scalar_type(parameter: &ast::Variable) -> Result<Option<Type>> {
    let is_scalar = parameter.dimensions.is_empty() && parameter.lanes == 1;
    match parameter.space {
        ast::Space::Param | ast::Space::Reg if is_scalar => value_type(parameter.ty).map(Some),
        ast::Space::Param => Ok(None),
        ast::Space::Reg => unsupported("a vector register as a parameter"),
        _ => invalid(format!("the parameter `{}` must be in `.param` or `.reg`", parameter.name)),
    }
}

/// The IR's parameter and result types for a device function.
pub(crate) fn lower(signature: &ast::Signature) -> Result<(Vec<Type>, Type)> {
    let (mut parameters, returns) = match &signature.returns[..] {
        [] => (Vec::new(), Type::Void),
        [result] => scalar_type(result)?.map_or((vec![Type::I64], Type::Void), |ty| (Vec::new(), ty)),
        _ => return unsupported("a function with several results"),
    };
    for parameter in &signature.params {
        parameters.push(scalar_type(parameter)?.unwrap_or(Type::I64));
    }
    Ok((parameters, returns))
}

/// A function with the interface of `source` and no body.
pub(crate) fn declare(source: &ast::Function) -> Result<Function> {
    if !source.is_kernel {
        let (parameters, returns) = lower(&source.signature)?;
        return Ok(Function::new(source.name.as_str(), &parameters, returns));
    }
    let mut info = KernelInfo::default();
    for parameter in &source.signature.params {
        if parameter.space != ast::Space::Param {
            return invalid(format!("the kernel's parameter `{}` must be in `.param`", parameter.name));
        }
        info.parameters.push(KernelParameter { scalar: scalar_type(parameter)?, extent: variable::extent(parameter)? });
    }
    for attribute in &source.signature.attributes {
        let shape = Some(std::array::from_fn(|axis| attribute.values.get(axis).copied().unwrap_or(1)));
        match attribute.name.as_str() {
            "maxntid" => info.max_block = shape,
            "reqntid" => info.required_block = shape,
            // Advice to a GPU's register allocator.
            "maxnreg" | "minnctapersm" | "maxnctapersm" => {}
            other => return unsupported(format!("`.{other}` on a kernel")),
        }
    }
    Ok(Function::new_kernel(source.name.as_str(), info))
}
