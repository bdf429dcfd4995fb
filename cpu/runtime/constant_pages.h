#pragma once

namespace jaxops {

// Reads every page of this module's constants once, so that all are mapped.
//
// Compilers turn `condition ? constant : 0` into a masked load. If the condition never holds, that
// load never maps its page, and the processor takes hundreds of cycles to suppress the fault each
// time. A complex exponential would then take several times as long.
void map_constant_pages();

}  // namespace jaxops
