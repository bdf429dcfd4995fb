// ducc0's own instantiation files are not under its BSD licence, so the templates are named here.
#include "ducc0/fft/fft1d_impl.h"

namespace DUCC0_NAMESPACE::detail_fft {

template class cfftpass<float>;
template class cfftpass<double>;
template class rfftpass<float>;
template class rfftpass<double>;

}  // namespace DUCC0_NAMESPACE::detail_fft
