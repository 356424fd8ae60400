; inherits: ecmascript

[(function_signature) (abstract_method_signature)] @func

(class_body (method_signature) @func)

(public_field_definition
  value: [(arrow_function) (function_expression) (generator_function)] @definition) @func

(public_field_definition value: (class) @definition) @class

(variable_declarator
  value: [
    (as_expression (parenthesized_expression [(arrow_function) (function_expression) (generator_function)] @definition))
    (satisfies_expression (parenthesized_expression [(arrow_function) (function_expression) (generator_function)] @definition))
  ]) @func

(abstract_class_declaration) @class

[(interface_declaration) (type_alias_declaration) (enum_declaration)] @type

(ambient_declaration . (_) @wrapped .) @wrapper

; Unlike every other decorator, a method's lies beside the method.
(class_body (decorator) @decorator)
