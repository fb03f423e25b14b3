#error "as it should"
