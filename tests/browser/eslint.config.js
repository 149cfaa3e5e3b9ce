import js from "@eslint/js";

// The page's files are joined into one script, so its names are checked by tsc, which sees them all.
export default [js.configs.recommended, { rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }] } }, { files: ["**/page/*.js"], languageOptions: { sourceType: "script" } }];
