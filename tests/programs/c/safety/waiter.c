/* A library whose constructor or destructor does what the program has asked for. */
void while_loading(void), while_unloading(void);

__attribute__((constructor)) static void on_load(void)
{
    while_loading();
}

__attribute__((destructor)) static void on_unload(void)
{
    while_unloading();
}
