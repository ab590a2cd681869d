// Every instruction of the IR: WEFT_OP(name, class, operand count or -1). Unless a line says otherwise, the operands
// and the result have one type. The tracer guards the operations that are marked raw, so what they give outside their
// range does not matter, and they are never reached with a divisor that would trap.

WEFT_OP(constant, source, 0)  // imm: the bits of a real element
WEFT_OP(number, source, 0)    // imm: a byte offset into the launch's numbers
WEFT_OP(argument, source, 0)  // imm: the position among the function's parameters

// Where a work item is. imm is the axis; the type is i32 or i64. bind_grid leaves the first two alone.
WEFT_OP(local_id, source, 0)
WEFT_OP(group_id, source, 0)
WEFT_OP(global_id, source, 0)
WEFT_OP(global_size, source, 0)
WEFT_OP(group_size, source, 0)
WEFT_OP(subgroup_size, source, 0)

WEFT_OP(add, arithmetic, 2)  // integers wrap
WEFT_OP(sub, arithmetic, 2)
WEFT_OP(mul, arithmetic, 2)
WEFT_OP(div, arithmetic, 2)       // raw for integers, which truncate
WEFT_OP(rem, arithmetic, 2)       // raw; integers only
WEFT_OP(mul_high, arithmetic, 2)  // u32 only
WEFT_OP(neg, arithmetic, 1)
WEFT_OP(fma, arithmetic, 3)      // floats and complex numbers
WEFT_OP(bit_and, arithmetic, 2)  // integers and booleans
WEFT_OP(bit_or, arithmetic, 2)
WEFT_OP(bit_xor, arithmetic, 2)
WEFT_OP(shl, arithmetic, 2)  // raw: the count is below the width
WEFT_OP(shr, arithmetic, 2)  // raw; keeps the sign of a signed type
WEFT_OP(clz, arithmetic, 1)  // the width for 0
WEFT_OP(popcount, arithmetic, 1)
WEFT_OP(abs, arithmetic, 1)  // these six take real floats only, but sqrt takes complex numbers too
WEFT_OP(sqrt, arithmetic, 1)
WEFT_OP(floor, arithmetic, 1)
WEFT_OP(ceil, arithmetic, 1)
WEFT_OP(trunc, arithmetic, 1)
WEFT_OP(rint, arithmetic, 1)
WEFT_OP(ldexp, arithmetic, 2)  // raw: the exponent is a small whole number, as a float; made if the target has it

WEFT_OP(eq, comparison, 2)  // of real types; with a NaN only ne holds
WEFT_OP(ne, comparison, 2)
WEFT_OP(lt, comparison, 2)  // not of booleans
WEFT_OP(le, comparison, 2)

WEFT_OP(select, mixed, 3)       // boolean, then, otherwise; imm 1: where those two are equal, they share the derivative
WEFT_OP(cast, mixed, 1)         // between real types other than boolean; raw from float to integer, never from a half
WEFT_OP(bitcast, mixed, 1)      // between real types of one size other than boolean
WEFT_OP(unpack_half, mixed, 1)  // the f32 that the f16 in a u16 stands for; made by lower_half, if the target has it
WEFT_OP(pack_half, mixed, 1)    // the reverse, to nearest even
WEFT_OP(dot_bf16, mixed, 3)     // two u32 that each hold two bf16, and the f32 to which their products are added
WEFT_OP(low_word, mixed, 1)     // the lower u32 of an f64; emulate_i64 makes these three in place of bitcast
WEFT_OP(high_word, mixed, 1)
WEFT_OP(from_words, mixed, 2)  // the f64 with this lower and this higher u32
WEFT_OP(complex, mixed, 2)
WEFT_OP(real, mixed, 1)
WEFT_OP(imag, mixed, 1)

// lower_math replaces these. All take real floats, and those from exp to pow complex numbers too.
WEFT_OP(exp, math, 1)
WEFT_OP(exp2, math, 1)
WEFT_OP(expm1, math, 1)
WEFT_OP(log, math, 1)
WEFT_OP(log2, math, 1)
WEFT_OP(log10, math, 1)
WEFT_OP(log1p, math, 1)
WEFT_OP(sin, math, 1)
WEFT_OP(cos, math, 1)
WEFT_OP(tan, math, 1)
WEFT_OP(asin, math, 1)
WEFT_OP(acos, math, 1)
WEFT_OP(atan, math, 1)
WEFT_OP(sinh, math, 1)
WEFT_OP(cosh, math, 1)
WEFT_OP(tanh, math, 1)
WEFT_OP(asinh, math, 1)
WEFT_OP(acosh, math, 1)
WEFT_OP(atanh, math, 1)
WEFT_OP(pow, math, 2)
WEFT_OP(cbrt, math, 1)
WEFT_OP(rsqrt, math, 1)
WEFT_OP(erf, math, 1)
WEFT_OP(erfc, math, 1)
WEFT_OP(atan2, math, 2)
WEFT_OP(hypot, math, 2)
WEFT_OP(fmod, math, 2)

// Variables carry values out of branches and around loops. One lives to the end of the block that declares it.
WEFT_OP(variable, state, 1)  // the first value
WEFT_OP(read, state, 1)      // variable
WEFT_OP(write, state, 2)     // variable, value

// A forward derivative runs from its seeds to its tangents, all with its number as imm. differentiate removes them.
WEFT_OP(seed, state, 2)     // value, direction; gives the value
WEFT_OP(tangent, state, 1)  // the derivative of the operand

// A reverse derivative runs from its tracks to their pull. differentiate removes these too.
WEFT_OP(track, state, 1)     // gives the operand
WEFT_OP(pull, state, -1)     // imm tracks, and then each result and its cotangent
WEFT_OP(gradient, state, 1)  // pull; imm: which of its tracks

// Only in a recorded function: a value of the operand that the kernel which takes it in supplies. imm says which.
WEFT_OP(hole, state, 1)

// `memory` names the memory and the type is the element's. The index, i32 or i64, counts elements of that type.
WEFT_OP(load, memory, -1)    // index, and a condition if any: where that is false it reads nothing and gives 0
WEFT_OP(store, memory, -1)   // index, value, and a condition if any; imm: a StoreHint
WEFT_OP(atomic, memory, -1)  // index, value, and for compare_exchange the expected value; imm: an Atomic; gives the old
WEFT_OP(prefetch, memory, 1)  // index, which may be out of range; imm: the cache level to fill, 1 or 2

// All the items of a group must reach these together.
WEFT_OP(barrier, group, 0)     // orders the group's accesses to local and global memory
WEFT_OP(shuffle, group, 2)     // value, and the i32 lane, below the subgroup's size, whose value is wanted
WEFT_OP(collective, group, 1)  // imm: a Collective; lower_collectives replaces it

// A tile is a matrix of f32 sums that a run of `Tile::lanes` items holds, in a layout that only the device knows. The
// items reach these together, with the same operands, which are i32 indices into local memory. imm: a Tile.
WEFT_OP(tile_clear, group, 0)
WEFT_OP(tile_multiply, memory, 2)  // adds the product of the two factors that start there
WEFT_OP(tile_store, memory, 1)     // stores one strip of the sums

WEFT_OP(if_, control, 1)  // if_ ... [else_ ...] end
WEFT_OP(else_, control, 0)
WEFT_OP(loop, control, 0)  // loop ... end, with at least one test directly inside
WEFT_OP(test, control, 1)  // leaves the loop unless the operand is true
WEFT_OP(end, control, 0)

WEFT_OP(call, function, -1)   // imm: an earlier function of the kernel
WEFT_OP(result, function, 1)  // call, with no other call between; imm: which of its results
WEFT_OP(ret, function, -1)    // the last instruction of every function but the kernel's body

#undef WEFT_OP
