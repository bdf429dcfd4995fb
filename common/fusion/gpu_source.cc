#include "common/fusion/gpu_source.h"

#include <algorithm>

#include "common/base/errors.h"
#include "common/fusion/gpu_name.h"
#include "common/fusion/gpu_section.h"

namespace jaxops {
namespace {

const char* type_name(Scalar scalar) {
  static constexpr const char* kNames[] = {
      "unsigned char", "signed char", "unsigned char", "short",    "uint16_t", "int32_t",
      "uint32_t",      "int64_t",     "Float16",       "Bfloat16", "float",    "double"};
  return kNames[static_cast<int>(scalar)];
}

// Indents each line by the braces that are open at its start, for whoever reads a dump.
std::string indented(const std::string& source) {
  std::istringstream lines(source);
  std::string text, line;
  for (int depth = 0; std::getline(lines, line);) {
    text += std::string(2 * (depth - (line[0] == '}')), ' ') + line + "\n";
    depth += std::count(line.begin(), line.end(), '{') - std::count(line.begin(), line.end(), '}');
  }
  return text;
}

// Returns the source of `line_of`, which places a line of the tile in the batch.
std::string line_of(const Section& section, const GpuTile& tile, bool has_chunks) {
  const int64_t per_run = ceil_div(tile.run, tile.lines);
  std::ostringstream text;
  text << "const auto line_of = [&](unsigned in_tile) {\nstruct { bool exists;";
  for (size_t axis = 0; axis < section.batch.size(); ++axis) text << " int i" << axis << ";";
  text << " } line{true};\n";
  // The number of lines is left out where it can be, so that other batches share the kernel.
  if (tile.run % tile.lines == 0 && !has_chunks) {
    text << "unsigned number = blockIdx.x * " << tile.lines << " + in_tile;\n";
  } else {
    text << "const unsigned in_run = " << (has_chunks ? "tile" : concat("blockIdx.x % ", per_run))
         << " * " << tile.lines << " + in_tile;\n"
         << (tile.run % tile.lines ? concat("line.exists = in_run < ", tile.run, ";\n") : "")
         << "unsigned number = blockIdx.x / " << (has_chunks ? 1 : per_run) << " * " << tile.run
         << " + (line.exists ? in_run : 0);\n";
  }
  for (size_t axis = section.batch.size(); axis-- > 0;) {
    const int64_t size = section.batch[axis];
    text << "line.i" << axis << " = number"
         << (axis ? concat(" % ", size, "; number /= ", size) : "") << ";\n";
  }
  return text.str() + "return line;\n};\n";
}

// Whether neighbouring real numbers of that array may be moved as one, for a real transform.
bool has_pairs(const Program& program, int64_t array) {
  bool is_real = false, is_paired = false;
  for (const Section& section : program.sections) {
    for (const Phase& phase : section.phases) {
      if (const auto* const transform = std::get_if<TransformPhase>(&phase))
        is_paired |= transform->core_length() < transform->length;
      const auto* const loop = std::get_if<LoopPhase>(&phase);
      for (size_t i = 0; loop && i < loop->instructions.size(); ++i) {
        const Addresses& access = loop->instructions[i].access;
        is_real |= is_move(loop->instructions[i].opcode) && !access.is_buffer && access.step == 1 &&
                   program.aliases[access.array] == array;
      }
    }
  }
  return is_real && is_paired;
}

std::string section_source(const Section& section, const GpuSection& written, const GpuTile& tile,
                           bool has_chunks) {
  const std::string source =
      concat("using Tile = FusedTile<T, ", tile.lines, ", ", tile.threads_per_line, ", ",
             tile.line_pitch, ", ", tile.slot_pitch, ", ", tile.buffer_slots, ">;\n",
             line_of(section, tile, has_chunks), written.source);
  if (!has_chunks) return source;
  return concat("#pragma unroll 1\nfor (int tile = 0; tile < ", ceil_div(tile.run, tile.lines),
                "; ++tile) {\n", source, "__syncthreads();\n}\n");
}

// Returns the source up to the first section: the kernel's parameters, and its scratch arrays.
std::string preamble(const Program& program, const std::string& name, const GpuBlock& block,
                     int transforms) {
  std::ostringstream text, arrays;
  text << "#include \"cuda/device/fused_transform.cuh\"\n"
       << "using namespace jaxops;\nusing instructions::Float16, instructions::Bfloat16;\n"
       << "using T = " << type_name(program.scalar())
       << ";\nusing Integer = " << type_name(program.integer_scalar())
       << ";\nextern \"C\" __global__ void __launch_bounds__(" << block.threads() << ", "
       << block.blocks_per_multiprocessor << ") " << name << "(";
  for (int64_t i = 0; i < program.first_scratch; ++i) {
    if (program.aliases[i] != i) continue;
    const char* const type = type_name(program.arrays[i].scalar);
    text << (i ? ", " : "") << type << "* __restrict__ a" << i;
    // The compiler forgets that a pointer is restricted once it is told the alignment.
    if (!has_pairs(program, i)) continue;
    arrays << "a" << i << " = (" << type << "*)__builtin_assume_aligned(a" << i << ", 16);\n";
  }
  for (const auto& [array, index, slices] : program.stacks) {
    arrays << "a" << array << " += smaller(larger(*a" << index << ", 0), " << slices - 1 << ") * "
           << program.arrays[array].size << ";\n";
  }
  for (int i = 0; i < transforms; ++i) {
    text << ", const Complex<T>* twiddles" << i << ", const Complex<T>* half_twiddles" << i;
  }
  for (size_t i = 0; i < block.scratch_offsets.size(); ++i) {
    arrays << "T* const a" << program.first_scratch + i << " = scratch_at<T>("
           << block.scratch_offsets[i] << ");\n";
  }
  return text.str() + ") {\n" + arrays.str();
}

}  // namespace

std::optional<GpuKernel> write_gpu_kernel(const Program& program, int64_t max_shared_bytes) {
  const size_t count = program.sections.size();
  std::vector<int> buffers(count, 1);
  if (!choose_block(program, buffers, max_shared_bytes)) return {};
  std::vector<GpuSection> sections;
  for (size_t i = 0; i < count; ++i) {
    sections.push_back(
        write_gpu_section(program.sections[i], i ? sections.back().next_transform : 0));
    buffers[i] = sections[i].shared_buffers;
  }
  const std::optional<GpuBlock> block = choose_block(program, buffers, max_shared_bytes);
  if (!block) return {};
  const std::string name = gpu_kernel_name(program, block->tiles[0].slot_pitch > 1);
  std::string source = preamble(program, name, *block, sections.back().next_transform);
  for (size_t i = 0; i < count; ++i)
    source += section_source(program.sections[i], sections[i], block->tiles[i], count > 1);
  return GpuKernel{name, indented(source + "}\n"), *block};
}

}  // namespace jaxops
