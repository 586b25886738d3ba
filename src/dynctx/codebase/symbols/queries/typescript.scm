(abstract_class_declaration name: (_) @name (class_heritage)? @bases) @class
(interface_declaration name: (_) @name (extends_type_clause)? @bases) @class
(enum_declaration name: (_) @name) @class
(enum_body [(property_identifier) @name @variable (enum_assignment name: (_) @name) @variable])
(type_alias_declaration name: (_) @name value: (_) @returns) @type
(internal_module name: (_) @name) @module
(method_signature name: (_) @name return_type: (_)? @returns) @function
(abstract_method_signature name: (_) @name return_type: (_)? @returns) @function
(public_field_definition name: (_) @name value: (arrow_function return_type: (_)? @returns)) @function
(function_declaration name: (_) @name return_type: (_) @returns) @function
(method_definition name: (_) @name return_type: (_) @returns) @function
(variable_declarator name: (identifier) @name value: (arrow_function return_type: (_) @returns)) @function
; uses
(required_parameter pattern: (_) @pattern type: (_)? @type value: (_)? @value)
(optional_parameter pattern: (_) @pattern type: (_)? @type)
(required_parameter [(accessibility_modifier) "readonly"] pattern: (identifier) @bound @field type: (_) @type)
(property_signature name: (_) @bound @field type: (_) @type)
(variable_declarator name: (identifier) @bound type: (_) @type)
(public_field_definition name: (_) @bound type: (_)? @type value: (_)? @value)
(call_expression function: (await_expression [(identifier) @call (member_expression property: (_) @call)]))
(call_expression function: (non_null_expression [(identifier) @call (member_expression property: (_) @call)]))
