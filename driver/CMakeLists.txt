tdl_component(driver USES tdl_frontend tdl_autodiff tdl_interpreter tdl_runtime tdl_target tdl_optimise tdl_lower tdl_cpu
              tdl_cuda tdl_library)
