; inherits: ecmascript

(field_definition value: [(arrow_function) (function_expression) (generator_function)] @definition) @func

(field_definition value: (class) @definition) @class
