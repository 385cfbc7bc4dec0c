// YASK's side of the acoustic benchmark: its iso3dfd stencil of radius 4, on a cube of the size in the first argument.
// For each line "OPTIONS STEPS", it runs so many steps with those of YASK's options, and prints GPts/s.
//
// The equation and the first field are those of tricore_acoustic.py. There is no source, and there are no receivers.

#include <sys/mman.h>

#include <cmath>
#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include "yask_kernel_api.hpp"

using namespace yask;

// The stencil has a spacing of 50 built in, so this is (v dt)² for the others' 2000 × 0.002 at a spacing of 10.
constexpr double V2DT2 = 400;

// tricore's fields lie on huge pages, so YASK's are given them too.
void ask_for_huge_pages(const yk_var_ptr& field) {
    auto start = reinterpret_cast<std::uintptr_t>(field->get_raw_storage_buffer()) & ~std::uintptr_t{4095};
    madvise(reinterpret_cast<void*>(start), field->get_num_storage_bytes(), MADV_HUGEPAGE);
}

// The field of first_field.py.
std::vector<float> ripples(idx_t size) {
    std::vector<float> wave, field;
    for (idx_t i = 0; i < size; i++) wave.push_back(std::sin(0.3f * i + 1));
    for (float x : wave)
        for (float y : wave)
            for (float z : wave) field.push_back(2 + (x + y + z) / 3);
    return field;
}

int fail(const std::string& message) {
    std::cerr << message << std::endl;
    return 1;
}

int main(int, char** arguments) {
    const idx_t size = std::stol(arguments[1]), last = size - 1;
    yk_factory factory;
    auto environment = factory.new_env();
    environment->disable_debug_output();
    auto solution = factory.new_solution(environment);
    solution->apply_command_line_options("-no-auto_tune -g " + std::to_string(size));
    solution->prepare_solution();

    auto p = solution->get_var("p"), v = solution->get_var("v");
    if (p->get_left_halo_size("x") != 4) return fail("YASK must be built with radius=4.");
    ask_for_huge_pages(p), ask_for_huge_pages(v);
    p->set_all_elements_same(0), v->set_all_elements_same(V2DT2);
    const auto first = ripples(size);
    for (idx_t t = p->get_first_valid_step_index(); t <= p->get_last_valid_step_index(); t++)
        p->set_elements_in_slice(first.data(), first.size(), {t, 0, 0, 0}, {t, last, last, last});

    idx_t now = p->get_last_valid_step_index();
    for (std::string line; std::getline(std::cin, line);) {
        const idx_t steps = std::stol(line.substr(line.rfind(' ')));
        const auto unknown = solution->apply_command_line_options(line.substr(0, line.rfind(' ')));
        if (!unknown.empty()) return fail("YASK has no such options: " + unknown);
        solution->prepare_solution();
        solution->run_solution(now, now + steps - 1);
        now += steps;
        const double seconds = solution->get_stats()->get_elapsed_secs();

        // The wave goes on from line to line. It must neither have died out nor have grown without bound.
        for (idx_t i = 0; i < size; i++) {
            const float value = p->get_element({now, i, last - i, i});
            if (!std::isnormal(value) || std::abs(value) > 1e3) return fail("The field holds " + std::to_string(value));
        }
        std::cout << std::pow(size, 3) * steps / seconds / 1e9 << std::endl;
    }
}
